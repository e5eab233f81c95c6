"""Draw the course's diagrams into site/diagrams. They are narrow, so that a phone can read them."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

FOLDER = Path(__file__).parents[1] / "site/diagrams"
DATA, STATE, OTHER, PLAIN = "0.87", "#bfdcf0", "#f7dfb0", "white"
Boxes = dict[str, tuple[float, float, str, str]]  # across, down, the label, and the colour


def draw(name: str, boxes: Boxes, arrows: str, losses: str = "") -> None:
    """`arrows` and `losses` list pairs such as `a>b`. A loss is drawn as a dashed line."""
    rows = max(down for _, down, _, _ in boxes.values()) + 1
    figure = Figure((4.4, 0.78 * rows))
    axis = figure.add_axes((0, 0, 1, 1), xlim=(0, 4), ylim=(rows - 0.5, -0.5))
    axis.set_axis_off()
    drawn = {}
    for key, (across, down, label, colour) in boxes.items():
        frame = {"boxstyle": "round,pad=0.35", "fc": colour, "ec": "0.25"}
        drawn[key] = axis.text(across, down, label, ha="center", va="center", size=10, bbox=frame)
    figure.draw_without_rendering()  # the arrows need the boxes' sizes
    for pairs, style in [
        (arrows, {"arrowstyle": "-|>"}),
        (losses, {"arrowstyle": "-", "ls": "--"}),
    ]:
        for pair in pairs.split():
            start, end = (drawn[key] for key in pair.split(">"))
            ends = {"patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch()}
            look = style | ends | {"color": "0.25"}
            axis.annotate("", end.get_position(), start.get_position(), arrowprops=look)
    figure.savefig(FOLDER / f"{name}.svg", metadata={"Date": None})


RSSM: Boxes = {
    "h0": (0.8, 0, "last memory\n$h_{t-1}$", STATE),
    "z0": (2, 0, "last sample\n$z_{t-1}$", STATE),
    "a": (3.2, 0, "action\n$a_{t-1}$", DATA),
    "h": (1.4, 1.3, "memory $h_t$,\nfrom a GRU", STATE),
    "o": (3.3, 1.3, "frame\n$o_t$", DATA),
    "prior": (0.65, 2.6, "prior\n$q_\\phi(z_t \\mid h_t)$", PLAIN),
    "kl": (1.75, 2.6, "KL", PLAIN),
    "posterior": (3, 2.6, "posterior\n$p_\\theta(z_t \\mid h_t, o_t)$", PLAIN),
    "z": (3, 3.7, "sample $z_t$. The state\nis $\\hat{s}_t = (z_t, h_t)$", STATE),
}

CLEAR: Boxes = {
    "past": (0.6, 0, "$\\hat{s}_{t-1}$, $a_{t-1}$", DATA),
    "o": (2, 0, "frame $o_t$", DATA),
    "s": (1.1, 1.1, "state $\\hat{s}_t$\npays $c_S$ a nat", STATE),
    "e": (2.9, 1.1, "exogenous latent $\\hat{e}_t$\npays $c_E$ a nat", OTHER),
    "head": (0.48, 2.45, "head $q_\\phi$\nshould\nread $a_t$", PLAIN),
    "agent": (1.45, 2.45, "agent $\\mu_s$\nmask $m$", STATE),
    "background": (2.45, 2.45, "back-\nground $\\mu_e$", OTHER),
    "adversary": (3.48, 2.45, "adversary\n$q_\\psi$ should\nfail to", PLAIN),
    "mean": (2, 3.75, "$\\mu = m\\, \\mu_s + (1 - m)\\, \\mu_e$\nshould match $o_t$", PLAIN),
}

DISWM: Boxes = {
    "video": (0.8, 0, "source video,\nwith no actions", DATA),
    "teacher": (0.8, 1.15, "teacher's\nlatent $c_t$", OTHER),
    "model": (0.8, 2.3, "RSSM $\\hat{s}_t$,\nwith no actions", OTHER),
    "picture": (0.8, 3.45, "predicted\nframe", PLAIN),
    "pull": (2, 1.15, "distillation,\nweight $\\eta$", PLAIN),
    "target": (3.15, 0, "target task:\n$o_t$, $a_t$, $r_t$", DATA),
    "student": (3.15, 1.15, "student's\nlatent $c_t$", STATE),
    "world": (3.15, 2.3, "RSSM $\\hat{s}_t$,\nwith actions", STATE),
    "heads": (2.1, 3.45, "predicted frame\nand reward", PLAIN),
    "actor": (3.42, 3.55, "actor $\\pi_\\psi$ and\ncritic $v_\\xi$, in\nimagination", STATE),
}

matplotlib.rcParams["svg.hashsalt"] = "clear_nb"  # the same file every time
FOLDER.mkdir(exist_ok=True)
draw(
    "rssm",
    RSSM,
    "h0>h z0>h a>h h>prior h>posterior o>posterior posterior>z",
    "prior>kl kl>posterior",
)
draw(
    "clear",
    CLEAR,
    "past>s o>s o>e s>head s>agent e>background e>adversary agent>mean background>mean",
)
draw(
    "diswm",
    DISWM,
    "video>teacher teacher>model model>picture "
    "target>student student>world world>heads world>actor",
    "teacher>pull pull>student",
)

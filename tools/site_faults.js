// Run in a page by site_check.py. Returns what a reader would find wrong with it.
() => {
  const faults = [], all = (selector) => [...document.querySelectorAll(selector)];
  const report = (kind, what) => faults.push(`${kind}: ${what.trim().slice(0, 80)}`);
  const search = (kind, text, pattern) => {
    const found = text.match(pattern);
    if (found) report(kind, text.slice(found.index));
  };

  const prose = document.querySelector("main").cloneNode(true);
  prose.querySelectorAll("pre, code, script, style, .katex").forEach((one) => one.remove());
  search("raw TeX", prose.textContent, /\\[a-zA-Z]{2,}|\$[^$]+\$/);
  search("raw Markdown", prose.textContent, /\]\(|\*\*\w|\|---/);
  search("stray directive", prose.textContent, /#\||:::|\{=html\}|\?@/);
  all(".katex-error").forEach((one) => report("bad TeX", one.textContent));
  all("main pre").forEach((one) => search("stray directive", one.textContent, /^#\|/m));

  all(".cell-output-stderr, .cell-output-error").forEach((one) => report("warning", one.textContent));
  for (const output of all(".cell-output")) {
    search("warning", output.textContent, /\w*Warning:|Traceback/);
    search("progress bar", output.textContent, /\d+%\||it\/s/);
    search("object for a picture", output.textContent, /<Figure|<matplotlib|<Axes|<IPython/);
  }
  for (const image of all("main img")) {
    if (!image.naturalWidth) report("broken image", image.src);
    if (!image.alt.trim()) report("no alternative text", image.src);
    const shown = image.getBoundingClientRect().width;
    if (shown && shown < 0.6 * image.naturalWidth) report("tiny picture", `${image.alt} at ${innerWidth} px`);
  }
  const numbers = all(".katex-html > .katex-tag");
  const numbered = all(".katex annotation").filter((source) => source.textContent.includes("\\tag{"));
  if (numbers.length < numbered.length) report("bad TeX", "an equation's number was not found");
  for (const number of numbers) {
    const parts = [...number.parentElement.querySelectorAll(":scope > .katex-base")];
    const end = Math.max(...parts.map((part) => part.getBoundingClientRect().right));
    if (number.getBoundingClientRect().left < end) report("overlapping number", number.textContent);
  }
  if (document.documentElement.scrollWidth > innerWidth) report("too wide", `${innerWidth} px`);
  if (!document.querySelector("#quarto-sidebar a.active")) report("lost", "not in the sidebar");
  if (!document.querySelector(".page-navigation a")) report("lost", "no previous or next link");
  return faults;
}

project:
  type: website
  output-dir: _docs
  render: [nbs/index.ipynb, "nbs/**/*.ipynb"]  # the first is the home page
  resources: [site/katex]
ipynb-filters: [site/nbfilter.py]

format:
  html:
    toc: true
    grid: {body-width: 900px, sidebar-width: 240px, margin-width: 200px}
    css: site/style.css
    code-overflow: scroll
    html-math-method: {method: katex, url: /site/katex/}

website:
  title: CLEAR
  page-navigation: true
  sidebar:
    collapse-level: 1
    contents:
      - {text: Home, href: nbs/index.ipynb}
      - {section: "1. Rendering distractions", contents: nbs/course/01*}
      - {section: "2. Offline datasets", contents: nbs/course/02*}
      - {section: "3. The ExoPOMDP", contents: nbs/course/03*}
      - {section: "4. The ELBO", contents: nbs/course/04*}
      - {section: "5. The regulariser", contents: nbs/course/05*}
      - {section: "6. Training", contents: nbs/course/06*}
      - {section: "7. Offline RL", contents: nbs/course/07*}
      - {section: "8. What did it learn?", contents: nbs/course/08*}
      - {section: "9. The ablation", contents: nbs/course/09*}
      - {section: "10. The comparison", contents: nbs/course/10*}
      - {section: "11. Disentangling", contents: nbs/diswm/11*}
      - {text: "12. Latent distillation", href: nbs/diswm/12_distillation.ipynb}
      - {section: "13. Learning in imagination", contents: nbs/diswm/13*}
      - {text: "14. Transfer results", href: nbs/diswm/14_results.ipynb}
      - section: Baselines
        contents:
          - nbs/baselines/00_overview.ipynb
          - nbs/baselines/00b_rewards.ipynb
          - nbs/baselines/0[1-9]*
          - nbs/baselines/1*
      - section: How-to
        contents:
          - nbs/howto/own_data.ipynb
          - nbs/howto/own_videos.ipynb
          - nbs/howto/own_method.ipynb
          - nbs/howto/cluster.ipynb
          - nbs/howto/troubleshooting.ipynb
      - section: Appendix
        contents:
          - nbs/appendix/sac.ipynb
          - nbs/appendix/behaviour_training.ipynb
          - nbs/appendix/by_hand.ipynb
          - nbs/appendix/seeds_together.ipynb
          - nbs/appendix/blobs.ipynb
          - nbs/appendix/muon.ipynb
      - section: Reference
        contents:
          - nbs/reference/results.ipynb
          - nbs/reference/performance.ipynb
          - nbs/reference/cli.ipynb
          - nbs/reference/api.ipynb
          - nbs/reference/studies.ipynb
          - nbs/reference/formats.ipynb
          - nbs/reference/notation.ipynb
          - nbs/reference/equations.ipynb
          - nbs/reference/differences.ipynb
          - nbs/reference/paper_slips.ipynb
          - nbs/reference/developing.ipynb
      - {section: Plumbing, contents: nbs/plumbing/*}

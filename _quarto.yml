project:
  type: website
  output-dir: _docs
  render: [nbs/index.ipynb, "nbs/**/*.ipynb"]
  resources: [site/katex]
ipynb-filters: [site/nbfilter.py]
website:
  title: CLEAR
  sidebar: {contents: nbs}
format:
  html:
    toc: true
    html-math-method: {method: katex, url: /site/katex/}

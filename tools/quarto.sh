#!/bin/sh
# Run Quarto: the one on PATH, or else a pinned copy from conda-forge in .tools/.
set -eu
if command -v quarto >/dev/null; then
    exec quarto "$@"
fi
for conda in micromamba mamba conda; do
    if command -v "$conda" >/dev/null; then
        prefix="$PWD/.tools/quarto"
        [ -x "$prefix/bin/quarto" ] ||
            "$conda" create -y -q -p "$prefix" --override-channels -c conda-forge quarto=1.9.38
        exec "$conda" run -p "$prefix" quarto "$@"
    fi
done
echo "The site needs Quarto. Install it from https://quarto.org/docs/get-started/," >&2
echo "or install micromamba and this command will fetch Quarto itself." >&2
exit 1

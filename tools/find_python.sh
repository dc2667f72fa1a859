#!/bin/sh
# Print the path of a Python of 3.12 or newer: $PYTHON, one on PATH, or one that pyenv has.
pyenv_root=$(pyenv root 2>/dev/null)
for candidate in "${PYTHON:-}" python3 python3.12 python3.13 python3.14 python \
    "$pyenv_root"/versions/3.1[2-9]*/bin/python; do
    if "$candidate" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then
        exec "$candidate" -c 'import sys; print(sys.executable)'
    fi
done
echo "hdpzoo needs Python 3.12 or newer with its venv module, and found none." >&2
echo "Install one, or name it: make test PYTHON=/path/to/python3.12" >&2
exit 1

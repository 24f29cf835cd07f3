# The call comes as JSON on standard input. Exit status 2 blocks it, and the model is told the reason.
if grep -qE '"file_path": "[^"]*/generated/'; then
  echo "Files in generated/ are written by a program. Change settings.ini instead." >&2
  exit 2
fi

"""One file that carries inhouse across an air gap, and the installer inside it. See docs/air-gap.md."""

"""Making a bundle on a connected host. The installer needs nothing from this folder."""

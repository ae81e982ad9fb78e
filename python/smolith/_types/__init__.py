"""The lowest layer: errors, media, schemas and printing."""

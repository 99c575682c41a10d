"""Where bytes are kept: a folder, an object store or a zip file."""

"""What a source or a result looks like."""

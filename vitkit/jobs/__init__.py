"""What each command does: open a source, compose the parts, and return a report."""

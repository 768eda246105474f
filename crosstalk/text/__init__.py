"""Text processing that does not depend on the dialog, the store or the settings."""

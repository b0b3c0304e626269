"""Region features that were made elsewhere. Each form's reader yields one image at a time."""

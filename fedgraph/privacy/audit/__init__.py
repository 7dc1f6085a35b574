"""An attack on a method's uploads, which bounds its epsilon from below."""

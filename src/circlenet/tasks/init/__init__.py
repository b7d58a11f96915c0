"""`init`: survey a network, and write what was found as a project file."""

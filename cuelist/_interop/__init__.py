"""Where cuelist meets other libraries."""

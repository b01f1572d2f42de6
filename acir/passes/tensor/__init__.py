"""These passes rewrite tensor programs. They are part of the pipeline, and users do not list them."""

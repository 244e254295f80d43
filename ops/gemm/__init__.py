"""Matrix products: their meaning, their routes, and the router that picks one."""

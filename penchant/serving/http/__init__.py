"""`penchant serve`: the verbs over HTTP, and a page to try them on. It needs the `serve` extra."""

"""Memory views: claims about the past, each with a quote that was found in a stored message."""

"""From the columns of an item or user table to sparse features."""

"""What only models of formats 1 and 2 need. It must keep giving their maps, so it never changes."""

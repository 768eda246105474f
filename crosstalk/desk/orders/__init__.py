"""Order import and export, and the order lookup tool."""

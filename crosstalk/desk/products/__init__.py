"""Tables in the documents, such as catalogs, price lists and menus: their cleaning, search and spoken answers."""

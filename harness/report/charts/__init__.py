"""Charts. The page's sections describe them as plain data, and matplotlib draws them for the page and the PNG files."""

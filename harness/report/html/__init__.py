"""The report's HTML page. `sections/` prepares its content as plain data, and `templates/` lays that data out."""

"""Tables in and out: file -> `Table` -> `Roles` -> `Facts` -> `Panel`, and back through the layout."""

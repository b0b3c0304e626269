"""Tables, figures and the report's page. They draw what they are handed, and know of no plan."""

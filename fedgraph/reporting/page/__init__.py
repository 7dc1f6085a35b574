"""The parts of `report.html`: its templates, scripts and tables, and the map's layout."""

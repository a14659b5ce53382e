"""Turn results into the panels, findings and pages that `report` draws."""

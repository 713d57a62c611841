"""From rows as read to one instrument's rows in time order."""

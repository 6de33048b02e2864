"""Tables, figures and exports made from saved runs. Imports without torch."""

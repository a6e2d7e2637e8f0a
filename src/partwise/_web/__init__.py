"""What the static pages and the studio share: `theme.css`, `shared.js` and the classes' colours."""

# Each has a contrast of 3 or more with white paper. Any two are 24 or more apart in CIELAB, also
# as seen with protanopia, deuteranopia or tritanopia.
CLASS_COLORS = (
    "#0066cc",
    "#d55e00",
    "#00a878",
    "#602478",
    "#e40c48",
    "#9c84b4",
    "#30480c",
    "#781848",
)

//! What `?` shows.

pub const HELP: &str = "\
Moving
  Up Down PgUp PgDn Space Home End
  Right Left     Scroll sideways, for long names
  Tab Shift-Tab  The next or the previous event
  /              Show only the rows whose name has this text
  L              Leave out what is below a percentage
  Esc Left       Go back: end the search, then the last zoom
  q              Close this screen, or quit

Callers and callees
  Enter +        Open or close one level
  -              Close the level that the cursor is in
  e              Open all the main branches of this row, or close it
  E C            Open all the main rows; close all rows
  V              Name each function's shared object

Zooming: the same key again zooms out
  t              Into a thread of this row
  d k            Into this shared object; into the kernel
  R              Into a region of this row
  m              A menu of all that can be done here

Source
  a              The hot source lines of this function
  Tab Shift-Tab  There: the next or the previous line, by heat
  H              There: the hottest line

Showing
  c              Rows with what they call (Children), or without
  n H            Sample counts; column headings
  i w            The recording's header; its warnings
  h ? F1         This help

Percentages are of all the event's samples, whatever the zoom.";

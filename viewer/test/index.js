// One process, so that all the tests share one browser.

import "./numbers.js";
import "./flame.js";
import "./timeline.js";
import "./input.js";

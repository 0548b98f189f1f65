// Draws the data that report/web/page.cc put beside this script.

import type { Diff, Report } from "./data";
import { showDiff } from "./diff_page";
import { showReport } from "./report_page";
// Last, so that it overrides the libraries' styles.
import "./page.css";

const data = JSON.parse(document.getElementById("data")?.textContent ?? "") as Report | Diff;
if (data.page === "diff") showDiff(data);
else showReport(data);

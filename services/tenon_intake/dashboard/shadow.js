// In shadow mode: what Tenon would launch and disrupt.

import { claimsTable } from "./claims.js";
import { byId, h, show } from "./dom.js";
import { counted, hourly, whole } from "./format.js";
import { moveEntry } from "./moves.js";
import { nothing } from "./parts.js";

const MOST_MOVES = 100;

export function showShadow({ mode, shadow }, nodes) {
  byId("shadow").hidden = mode !== "shadow";
  if (!shadow) return show(byId("shadow-report"), nothing("p", "The first report is being made."));
  const { disruptions, nodeClaims } = shadow;
  show(byId("shadow-report"),
    h("p", { class: "verdict" }, verdict(shadow)),
    h("div", { class: "halves" },
      h("ul", { class: "entries scrolls", "aria-label": "Moves" },
        disruptions.slice(0, MOST_MOVES).map((move) => moveEntry(move, nodes)),
        disruptions.length > MOST_MOVES &&
          nothing("li", `And ${counted(disruptions.length - MOST_MOVES, "move")} more`),
        !disruptions.length && nothing("li", "No node is worth disrupting."),
      ),
      h("div", { class: "scrolls" },
        nodeClaims.length ? claimsTable(nodeClaims) : nothing("p", "No node is needed."),
      ),
    ),
  );
}

function verdict({ currentPerHour, finalPerHour, pendingPods, unschedulablePods, expected }) {
  return [
    `The pools' nodes cost ${hourly(currentPerHour)} an hour. Under Tenon they would cost `,
    h("b", {}, hourly(finalPerHour)),
    " at best.",
    pendingPods > 0 &&
      ` That places ${whole(pendingPods - unschedulablePods)} of ${counted(pendingPods, "waiting pod")}.`,
    expected &&
      ` Active mode should save ${hourly(expected.savingsPerHour)} an hour, with ` +
        `${counted(expected.evictions, "eviction")} in about ${counted(Math.ceil(expected.seconds / 60), "minute")}.`,
  ];
}

// The nodes that a plan would launch, by type.

import { h } from "./dom.js";
import { nodePrice, whole } from "./format.js";
import { table } from "./parts.js";
import { total } from "./tally.js";

export function claimsTable(claims) {
  const alike = Map.groupBy(claims, (claim) =>
    [claim.instanceType, claim.capacityType, claim.nodePool].join(" "),
  );
  const rows = [...alike.values()]
    .map((group) => ({ ...group[0], ...total(group) }))
    .sort((one, other) => other.pricePerHour - one.pricePerHour);
  return table(["New nodes", "Count", "An hour"], rows.map((row) => [
    [row.instanceType, " ", h("small", {}, `${row.capacityType}, pool ${row.nodePool}`)],
    whole(row.count),
    nodePrice(row),
  ]));
}

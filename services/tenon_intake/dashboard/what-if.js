// The drawer that prices a pasted manifest.

import { ask, cause, route } from "./api.js";
import { claimsTable } from "./claims.js";
import { byId, h, show } from "./dom.js";
import { capitalised, counted, hourly, monthly, whole } from "./format.js";
import { entry, figure, someOf } from "./parts.js";

const MOST_PROBLEMS = 50;
const EXAMPLE = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: example
spec:
  replicas: 40
  selector:
    matchLabels: {app: example}
  template:
    metadata:
      labels: {app: example}
    spec:
      containers:
        - name: app
          image: nginx
          resources:
            requests: {cpu: "1", memory: 2Gi}
`;

const [form, manifest, result] = ["what-if-form", "manifest", "plan"].map(byId);
let cluster = "";
let asking = new AbortController();

export function aimWhatIf(name) {
  byId("open-what-if").disabled = !name;
  if (name === cluster) return;
  cluster = name;
  asking.abort();
  show(result);
}

async function price() {
  asking.abort();
  const { signal } = (asking = new AbortController());
  show(result, h("p", { class: "muted" }, "Planning…"));
  const headers = { "Content-Type": "application/yaml" };
  const content = await ask(route(cluster, "plan"), { method: "POST", body: manifest.value, headers, signal })
    .then(report, (error) => h("p", { class: "bad" }, cause(error)));
  if (!signal.aborted) show(result, content);
}

function report({ summary, nodeClaims, placements, unschedulable, rejected, events, skipped }) {
  const claimed = new Set(nodeClaims.map((claim) => claim.name));
  const onFreeRoom = placements.filter(({ node }) => !claimed.has(node)).length;
  const problems = [
    ...rejected.map(({ kind, name, message }) => entry(null, "Rejected", name, kind, message)),
    ...[...Map.groupBy(unschedulable, (pod) => pod.reason + pod.message).values()].map(refusal),
    ...events.map(({ kind, name, reason, message }) => entry(null, reason, name, kind, message)),
  ];
  const notes = [
    summary.spotPricesEstimated && "Spot prices are estimates.",
    summary.onDemandPricesEstimated &&
      `The on-demand price is an estimate for ${summary.onDemandPricesEstimated.join(", ")}.`,
    summary.pricesDated && `Prices are from a snapshot of ${summary.pricesDated}.`,
    "Pods that wait in the cluster now are planned too.",
    Object.keys(skipped).length > 0 && `Skipped: ${Object.keys(skipped).join(", ")}.`,
  ];
  return [
    h("dl", { class: "figures" },
      figure("New nodes would cost", hourly(summary.pricePerHour), "an hour",
        `${monthly(summary.pricePerHour)} a month, for ${counted(summary.nodes, "node")}`,
        `The bound is ${hourly(summary.lowerBoundPerHour)} an hour`,
      ),
      figure("Pods placed", whole(summary.placed), `of ${whole(summary.pods)}`,
        `${whole(onFreeRoom)} in room that is free now`,
      ),
    ),
    nodeClaims.length > 0 && claimsTable(nodeClaims),
    problems.length > 0 && h("ul", { class: "entries" }, problems.slice(0, MOST_PROBLEMS)),
    problems.length > MOST_PROBLEMS && h("p", {}, `And ${whole(problems.length - MOST_PROBLEMS)} more.`),
    h("p", { class: "muted" }, notes.filter(Boolean).join(" ")),
  ];
}

const refusal = (pods) =>
  entry(null, "Unschedulable", someOf([pods[0].pod], pods.length), "",
    [h("b", {}, `${pods[0].reason}. `), capitalised(pods[0].message)],
  );

byId("open-what-if").addEventListener("click", () => byId("what-if").showModal());

byId("example").addEventListener("click", () => {
  manifest.value = EXAMPLE;
  manifest.focus();
});

manifest.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  price();
});

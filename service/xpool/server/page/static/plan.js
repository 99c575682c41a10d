// What a job would do.

import { byId, el, facts, fill, fold, notice } from "./dom.js";
import { FIELDS } from "./inputs.js";
import { withLabels } from "./labels.js";
import { bytes, count, shape } from "./words.js";

const SHOWN = 6;
const panel = byId("plan");
let shown;

export const markPlanStale = () => (panel.ariaBusy = "true");

/** The refusals' `messages`, and the plan if there is one. With neither, `waiting` says why. */
export function showPlan(plan, messages, waiting, isStepped) {
  panel.ariaBusy = null;
  // A screen reader reads out whatever is drawn, and a click on it would be lost.
  if (shown === (shown = JSON.stringify([plan, messages, waiting]))) return;
  fill(
    panel,
    messages.map((message) => notice("error", message)),
    plan ? parts(plan, isStepped) : !messages.length && el("p.quiet", {}, waiting),
  );
}

function parts(plan, isStepped) {
  const variables = Object.entries(plan.variables);
  const memory = Math.max(0, ...variables.map(([, one]) => one.memory_per_block));
  const sweeps = Math.max(0, ...variables.map(([, one]) => one.sweeps));
  const wasOpen = panel.querySelector("details")?.open ?? false;
  const format = FIELDS.format.choices.find((one) => one.value === plan.format).label;
  const others = variables.length - SHOWN;
  return [
    el(
      "ul.outputs",
      {},
      variables.slice(0, SHOWN).map(output),
      others > 0 && el("li.quiet", {}, `and ${others} more`),
    ),
    facts([
      ["Along", plan.dims.join(", ") + (isStepped ? ", in the last step" : "")],
      ["Files", plan.files.length > 1 && count(plan.files.length)],
      ["Result", `${format}, ${bytes(plan.result_bytes)}`],
      ["Target", target(plan)],
      ["Decodes", plan.decoded_bytes > 0 && reads(plan)],
      ["Blocks", count(plan.blocks)],
      ["Passes", sweeps > 1 && count(sweeps)],
      ["Memory", memory > 0 && `${bytes(memory)} a block`],
    ]),
    plan.replaces && notice("warning", `This job replaces ${plan.target}.`),
    plan.warnings.map((warning) => notice("warning", withLabels(warning))),
    Object.assign(fold("Blocks and chunks", variables.map(blocks)), { open: wasOpen }),
  ];
}

const target = ({ target, replaces }) =>
  target ? `${target} (${replaces ? "exists" : "new"})` : "Kept by the service";

const reads = ({ decoded_bytes, read_ratio }) =>
  bytes(decoded_bytes) + (read_ratio >= 1.1 ? `, ${read_ratio.toFixed(1)}× the source` : "");

const output = ([name, { sizes, dtype, reduction }]) =>
  el(
    "li",
    {},
    el("span", {}, el("b", {}, name), " ", reduction && el("span.tag", {}, reduction)),
    el("span", {}, shape(Object.values(sizes))),
    el("small.quiet", {}, `${shape(Object.keys(sizes))}, ${dtype}`),
  );

function blocks([name, variable]) {
  const along = (sizes) =>
    Object.entries(sizes)
      .map((entry) => entry.join(" "))
      .join(", ");
  const hasHalo = Object.values(variable.halo).some(Boolean);
  return [
    el("h3", {}, name),
    facts([
      ["Blocks", `${count(variable.blocks)} of ${along(variable.block)}`],
      ["Passes", variable.sweeps > 1 && count(variable.sweeps)],
      ["Halo", hasHalo && along(variable.halo)],
      ["Chunks", along(variable.chunks)],
    ]),
  ];
}

// What a job would do.

import { byId, el, facts, fill, fold, notice } from "./dom.js";
import { FIELDS } from "./inputs.js";
import { bytes, count, shape } from "./words.js";

const SHOWN = 6;
const panel = byId("plan");

export const markPlanStale = () => (panel.ariaBusy = "true");

export function showInPlan(...children) {
  panel.ariaBusy = null;
  fill(panel, children);
}

export function showPlan(plan, isStepped) {
  const variables = Object.entries(plan.variables);
  const memory = Math.max(0, ...variables.map(([, one]) => one.memory_per_block));
  const sweeps = Math.max(0, ...variables.map(([, one]) => one.sweeps));
  const wasOpen = panel.querySelector("details")?.open ?? false;
  const format = FIELDS.format.choices.find((one) => one.value === plan.format).label;
  const others = variables.length - SHOWN;
  showInPlan(
    el(
      "ul.outputs",
      {},
      variables.slice(0, SHOWN).map(output),
      others > 0 && el("li.quiet", {}, `and ${others} more`),
    ),
    facts([
      ["Along", plan.dims.join(", ") + (isStepped ? ", in the last step" : "")],
      ["Result", `${format}, ${bytes(plan.result_bytes)}`],
      ["Target", target(plan)],
      ["Decodes", plan.decoded_bytes > 0 && reads(plan)],
      ["Blocks", count(plan.blocks)],
      ["Passes", sweeps > 1 && count(sweeps)],
      ["Memory", memory > 0 && `${bytes(memory)} a block`],
    ]),
    plan.replaces && notice("warning", `This job replaces ${plan.target}.`),
    plan.warnings.map((warning) => notice("warning", warning)),
    Object.assign(fold("Blocks and chunks", variables.map(blocks)), { open: wasOpen }),
  );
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
    el("span", {}, shape(Object.values(sizes)), " ", el("span.quiet", {}, dtype)),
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

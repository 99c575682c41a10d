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
      ["Files", isPerFile(plan) && files(plan)],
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

// One that skips every file has no targets, and reads nothing.
const isPerFile = ({ files, targets }) => targets.length > 0 || !files.length;

const files = ({ targets }) =>
  targets.length
    ? `${count(targets.length)}, each with its own result. The figures are the first one's.`
    : "None to do, since every result exists.";

function target(plan) {
  const { target, replaces, append } = plan;
  if (!target || isPerFile(plan)) return target ?? "Kept by the service";
  if (append?.kept) return `${target} (keeps ${append.kept} steps, and gets ${append.computed})`;
  return `${target} (${replaces ? "exists" : "new"})`;
}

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

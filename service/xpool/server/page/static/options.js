// The form's fields, in sections. A field that is left as it starts is not sent.

import { location, mapping, number, plain, sizes } from "./typed.js";
import { FORMATS } from "./words.js";

const WINDOWED = ["pool", "backward"];
const named = (...names) => names.map((name) => [name, name]);
const MODES = [
  ["clipped", "Nothing (clipped)"],
  ["constant", "A constant"],
  ["edge", "The edge cell"],
  ["reflect", "A reflection"],
  ["symmetric", "A reflection with the edge"],
  ["wrap", "The far side (wrap)"],
];

const text = (name, label, kind, hint, more) => ({ name, label, kind, hint, ...more });
const choice = (name, label, choices, hint, more) =>
  text(name, label, plain, hint, { choices, ...more });
const check = (name, label, checked, more) => ({ name, label, checked, ...more });

export const SOURCE = text(
  "source",
  "Source",
  location,
  "NetCDF, Zarr, GeoTIFF or .npy. A glob such as days/*.nc joins a series.",
  {
    isData: true,
    placeholder: "Browse, upload, or type a path",
  },
);
export const GROUP = text("group", "Group", plain, "Its path, such as science/grids.");

const COMMON = [
  text(
    "grad",
    "Gradient of the result",
    location,
    "It has the variables and shapes that pooling would give.",
    {
      isData: true,
      only: ["backward"],
    },
  ),
  choice(
    "reduction",
    "Reduction",
    [
      ["auto", "Automatic"],
      ["mean", "Mean"],
      ["circmean", "Mean of directions"],
      ["dbmean", "Mean of decibels"],
      ["sum", "Sum"],
      ["max", "Maximum"],
      ["min", "Minimum"],
      ["median", "Median"],
      ["mode", "Mode (commonest)"],
      ["std", "Standard deviation"],
      ["var", "Variance"],
      ["count", "Count of valid cells"],
    ],
    "How cells become one.",
  ),
  text("window", "Window", sizes, "In cells: 3, or 2x4.", { initial: "2", only: WINDOWED }),
  text("stride", "Stride", sizes, "Step between windows.", {
    placeholder: "As the window",
    only: WINDOWED,
  }),
  text("levels", "Levels", number, "The source is the first.", {
    placeholder: "Automatic",
    only: ["pyramid"],
  }),
  text("factor", "Factor", number, "From one to the next.", {
    placeholder: "2",
    only: ["pyramid"],
  }),
  choice("format", "Format", [["", "Automatic"], ...Object.entries(FORMATS)], "Of the result.", {
    choicesOnly: { netcdf: WINDOWED, "ome-zarr": ["pyramid"] },
  }),
];

const EDGES = [
  text("padding", "Padding", sizes, "1, 1x2, same, or top, bottom, left, right.", {
    placeholder: "0",
  }),
  choice("padding_mode", "Pad with", MODES, "What lies beyond the edges."),
  choice(
    "padding_mode_columns",
    "Pad the columns with",
    [["", "The same"], ...MODES],
    "Wrap suits global longitudes.",
  ),
  text("padding_value", "Constant", number, "A number, lowest or highest.", { placeholder: "0" }),
  text("dilation", "Dilation", sizes, "The step inside a window.", { placeholder: "1" }),
  check("ceil_mode", "Keep a last window that only partly fits", false),
].map((field) => ({ ...field, only: WINDOWED }));

const VALUES = [
  text("min_count", "Fewest valid cells", number, "With fewer, the result is missing.", {
    placeholder: "1",
  }),
  text("nodata", "Missing marker", number, "Besides the file's own."),
  text("weights", "Weights", plain, "A variable's name, or area."),
  text("weights_source", "File of the weights", location, "If it is not the source."),
  text("reductions", "Reduction per variable", mapping, "Such as ice=max, rain=sum."),
  check("skipna", "Leave missing cells out of their windows", true),
  check("decode", "Apply the file's fill values, valid range and packing", true),
];

const OUTPUT = [
  text("target", "Target", plain, "A path in a data root.", { placeholder: "Kept by the service" }),
  text("dtype", "Type", plain, "Such as float32, or same.", { placeholder: "Automatic" }),
  choice("codec", "Compression", [["", "Automatic"], ...named("lz4", "zstd", "deflate", "none")]),
  text("target_chunks", "Chunks", mapping, "Such as time=1, lat=256.", {
    placeholder: "Automatic",
  }),
  choice("zarr_format", "Zarr version", named("3", "2"), "", { kind: number }),
  check("overwrite", "Replace the target if it exists", false),
];

const WORK = [
  text("chunks", "Block size", mapping, "In source cells: time=1, lat=512.", {
    placeholder: "Automatic",
  }),
  choice("engine", "Engine", [
    ["numba", "Numba"],
    ["numpy", "NumPy"],
  ]),
];

export const SECTIONS = [
  { fields: COMMON },
  { title: "Edges and padding", fields: EDGES },
  { title: "Missing data and weights", fields: VALUES },
  { title: "Output", fields: OUTPUT },
  { title: "Performance", fields: WORK },
];

/** Three inputs have two fields each. */
export function toInputs({ reductions, padding_mode_columns, weights_source, ...inputs }) {
  if (reductions) {
    const rest = { "*": inputs.reduction ?? "auto" };
    inputs.reduction = typeof reductions === "string" ? reductions : { ...rest, ...reductions };
  }
  if (padding_mode_columns) {
    inputs.padding_mode = [inputs.padding_mode ?? "clipped", padding_mode_columns];
  }
  if (weights_source) inputs.weights = { source: weights_source, variable: inputs.weights };
  return inputs;
}

export function fromInputs({ ...values }) {
  const { reduction, padding_mode, weights } = values;
  if (reduction && typeof reduction === "object") {
    ({ "*": values.reduction, ...values.reductions } = reduction);
  }
  if (Array.isArray(padding_mode))
    [values.padding_mode, values.padding_mode_columns] = padding_mode;
  if (weights?.source) ({ source: values.weights_source, variable: values.weights } = weights);
  return values;
}

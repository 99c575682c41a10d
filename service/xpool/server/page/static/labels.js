// The service calls an input by its name, and the page by its field's label.

import { FIELDS } from "./inputs.js";

const NAMES = Object.keys(FIELDS);
// Other names are also ordinary words, and stand for the input only where a message begins.
const JARGON = NAMES.filter((name) => /_|^(bbox|dims|dtype|grad|nodata|overwrite)$/.test(name));
const QUOTED = String.raw`(?<!\w)'[^']*'`;
const FIRST = String.raw`(?<=^|^In step \d: )(${NAMES.join("|")})`;
const LATER = String.raw`(?<= )(${JARGON.join("|")})`;
const MENTION = new RegExp(String.raw`${QUOTED}|(?:${FIRST}|${LATER})(?=[.,;:]?(?: |$))`, "g");

export const withLabels = (message) =>
  message.replace(MENTION, (quoted, first, later) => {
    const name = first ?? later;
    if (!name) return quoted;
    const { label } = FIELDS[name];
    return label.includes(" ") ? `“${label}”` : label;
  });

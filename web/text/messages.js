/**
 * Put a message of the server into another language, by its id. `faults/messages.py` makes them.
 *
 * A translation names the message's arguments in braces. That of a `join.` id stands between its parts.
 *
 * @param {Message | string | number} message anything but a message stays as it is
 * @param {Record<string, string>} table
 * @returns {string | undefined} nothing if the table does not fit, as for a record of another release
 */
export function translate(message, table) {
  if (typeof message !== "object") return String(message);
  if (!message?.args || !Object.hasOwn(table, message.id)) return undefined;
  const parts = new Map(Object.entries(message.args).map(([name, part]) => [name, translate(part, table)]));
  if ([...parts.values()].includes(undefined)) return undefined;
  const words = table[message.id];
  if (Array.isArray(message.args)) return [...parts.values()].join(words);
  const pieces = words.split(/\{(\w+)\}/).map((piece, index) => (index % 2 ? parts.get(piece) : piece));
  return pieces.includes(undefined) ? undefined : pieces.join("");
}

import { byId, element, note, show } from "./dom.js";
import { bytes, count, duration } from "./format.js";

// The bridge learns that idle tables are current only every few seconds, so less than this is no backlog.
const BEHIND_SECONDS = 60;

const card = (title, figure, ...notes) =>
  element("div.card", element("h3", title), figure && element("p.big", figure), notes.filter(Boolean).map(note));
const step = (...cards) => element("li.step", ...cards);
const link = (text, tone) => element(`li.link.${tone}`, text);

function lagLink(seconds, flows) {
  if (seconds == null) return link("lag unknown", flows ? "" : "failed");
  return link(`${duration(seconds)} behind`, !flows ? "failed" : seconds > BEHIND_SECONDS ? "warning" : "good");
}

export function timeLeft(slot) {
  if (!slot) return "";
  if (slot.room_bytes == null) return "No limit: it can fill the disk";
  const left = slot.seconds_left == null ? "not growing" : `lost in ${duration(slot.seconds_left)} at this pace`;
  return `${bytes(slot.room_bytes)} of room, ${left}`;
}

export function showPipeline(status, lake) {
  const { checkpoint, slot, outputs, tables, phase } = status;
  const flows = !["stopped", "retrying"].includes(phase);
  const total = Object.values(tables).reduce((sum, one) => sum + one, 0);
  const mirror = lake?.mirror;
  show(
    byId("pipeline"),
    step(
      card(
        "PostgreSQL",
        checkpoint && `${count(total)} table${total === 1 ? "" : "s"}`,
        checkpoint ? `${checkpoint.database}, by ${checkpoint.plugin}` : "Not read yet",
      ),
    ),
    link(slot ? `${bytes(slot.lag_bytes)} waiting` : "unknown", !slot ? "" : flows ? "good" : "failed"),
    step(slot ? card("Slot", `${bytes(slot.retained_bytes)} kept`, slot.name, timeLeft(slot)) : card("Slot", "", "Not seen")),
    lagLink(status.lag_seconds, flows),
    step(
      outputs.map(({ name, encoding, shape, records_per_second }) =>
        card(`Kafka: ${name}`, `${count(records_per_second)} records/s`, `${shape}, ${encoding.replaceAll("_", " ")}`),
      ),
    ),
    mirror ? lagLink(mirror.lag_seconds, mirror.running) : link("", ""),
    step(
      mirror
        ? card("Lake", mirror.cut == null ? "No whole cut yet" : `Cut ${mirror.cut}`, !mirror.running && `The mirror is ${mirror.stopped ? "stopped" : "silent"}`)
        : card("Lake", "", lake ? "No mirror has reported" : "Not known"),
    ),
  );
}

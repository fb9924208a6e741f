// Users' text is only ever set as textContent, so it stays text.
"use strict";

const HEARTBEAT_MS = 3000;
const WHILE_WAITING_MS = 300;
const byId = (id) => document.getElementById(id);

let rater = localStorage.getItem("rater");
let item = null;
let ratings = {};
let isSending = false;
let isFinished = false;
let lastSent = 0; // numbers the calls, so that a late answer to an earlier one is passed over
let timer;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function section({ title, blocks }) {
  const text = element("div", "text", ...blocks.map((one) => (one.is_code ? element("pre", "", one.text) : one.text)));
  text.dir = "auto";
  return element("section", "", element("h2", "", title), text);
}

const openScale = () => item?.scales.find((scale) => !(scale.reward in ratings));

function choiceButton(scale, { key, words, value }) {
  const button = element("button", "", element("kbd", "", key), ...(words ? [" ", element("span", "", words)] : []));
  button.setAttribute("aria-pressed", ratings[scale.reward] === value);
  button.onclick = () => choose(scale, value);
  return button;
}

function numberForm(scale) {
  const limits = { type: "number", min: scale.low, max: scale.high, step: "any", required: true, ariaLabel: scale.title };
  const input = Object.assign(element("input", ""), limits, { value: ratings[scale.reward] ?? "" });
  const form = element("form", "", input, " ", element("button", "", "Enter"));
  form.onsubmit = (event) => {
    event.preventDefault();
    choose(scale, input.valueAsNumber);
  };
  return form;
}

function drawScales() {
  const rows = (item?.scales ?? []).map((scale) => {
    const controls = scale.choices.length ? scale.choices.map((one) => choiceButton(scale, one)) : [numberForm(scale)];
    return element("div", scale === openScale() ? "row open" : "row later", element("span", "", scale.title), ...controls);
  });
  byId("scales").replaceChildren(...rows);
  document.querySelector(".open input")?.focus();
}

function draw(state) {
  isFinished = state.is_finished;
  byId("who").textContent = rater;
  byId("count").textContent = `has rated ${state.rated}.`;
  byId("instructions").textContent = state.instructions;
  byId("about").hidden = !state.instructions || isFinished;
  byId("state").textContent = isFinished ? "That was all. Thank you!" : "Waiting for the next item…";
  byId("state").hidden = Boolean(state.item);
  byId("controls").hidden = isFinished;
  if (state.item?.id === item?.id) return;
  [item, ratings, byId("note").value] = [state.item, {}, ""];
  byId("work").dataset.item = item?.id ?? "";
  byId("context").replaceChildren(...(item?.context ?? []).map(section));
  byId("responses").replaceChildren(...(item?.responses ?? []).map(section));
  drawScales();
  window.scrollTo(0, 0);
}

function say(words, isFault = false) {
  Object.assign(byId("message"), { textContent: words, className: isFault ? "fault" : "" });
}

async function send(action) {
  const isHeartbeat = action === "next";
  if (isSending || isFinished || !rater) return;
  const number = ++lastSent;
  isSending = !isHeartbeat;
  clearTimeout(timer);
  try {
    const body = JSON.stringify({ rater, id: item?.id, ratings, note: byId("note").value });
    const reply = await fetch(action, { method: "POST", body });
    const state = await reply.json();
    if (number !== lastSent) return;
    if (!isHeartbeat || !reply.ok || byId("message").className) say(state.message, !reply.ok);
    // After a restart the server may offer another item. A rater who is reading this one keeps it.
    if (reply.ok) draw(isHeartbeat && item && !state.is_finished ? { ...state, item } : state);
  } catch {
    if (number !== lastSent) return;
    say(`The server does not answer.${isHeartbeat ? "" : " That was not saved: try again once it is back."}`, true);
  }
  if (!isHeartbeat) {
    [isSending, ratings] = [false, {}];
    drawScales();
  }
  timer = setTimeout(() => send("next"), item ? HEARTBEAT_MS : WHILE_WAITING_MS);
}

function choose(scale, value) {
  if (isSending) return;
  ratings[scale.reward] = value;
  drawScales();
  if (!openScale()) send("rate");
}

function start() {
  byId("welcome").hidden = Boolean(rater);
  byId("work").hidden = byId("controls").hidden = !rater;
  if (rater) send("next");
  else byId("name").focus();
}

const leave = () => rater && navigator.sendBeacon("leave", JSON.stringify({ rater }));
const COMMANDS = { s: () => item && send("skip"), u: () => send("undo"), n: () => byId("note").focus() };

byId("skip").onclick = COMMANDS.s;
byId("undo").onclick = COMMANDS.u;
byId("rename").onclick = () => {
  leave();
  localStorage.removeItem("rater");
  location.reload();
};
byId("welcome").onsubmit = (event) => {
  event.preventDefault();
  localStorage.setItem("rater", (rater = byId("name").value.trim()));
  start();
};
document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || !rater) return;
  if (event.target === byId("note")) {
    if (event.key === "Enter" || event.key === "Escape") (document.querySelector(".open input") ?? document.body).focus(), event.target.blur();
    return;
  }
  const [key, scale] = [event.key.toLowerCase(), openScale()];
  const choice = scale?.choices.find((one) => one.key === key);
  if (!choice && !Object.hasOwn(COMMANDS, key)) return;
  event.preventDefault();
  if (choice) choose(scale, choice.value);
  else COMMANDS[key]();
};
window.onpagehide = leave;
start();

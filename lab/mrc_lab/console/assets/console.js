// The server draws every panel. This script puts them in place, and posts the actions.
"use strict";

const RETRY_MS = 1000;
const PATIENCE_MS = 20000;
const OUTCOME_MS = 5000;

const byId = (id) => document.getElementById(id);
const shown = new Map(); // The HTML that each panel holds.
let outcomeTimer;

function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname); // Keeps it out of screenshots.
}

// Changes only what differs, so that tooltips, focus and a click under way all survive.
function morph(parent, wanted) {
  const nodes = [...parent.childNodes];
  const models = [...wanted.childNodes];
  models.forEach((model, n) => {
    const node = nodes[n];
    if (!node) parent.append(model);
    else if (node.nodeName !== model.nodeName) node.replaceWith(model);
    else if (node.nodeType === Node.TEXT_NODE) {
      if (node.data !== model.data) node.data = model.data;
    } else if (!node.isEqualNode(model)) {
      for (const name of node.getAttributeNames()) {
        if (!model.hasAttribute(name)) node.removeAttribute(name);
      }
      for (const name of model.getAttributeNames()) {
        const value = model.getAttribute(name);
        if (node.getAttribute(name) !== value) node.setAttribute(name, value);
      }
      morph(node, model);
    }
  });
  for (const node of nodes.slice(models.length)) node.remove();
}

function showPanels(panels) {
  const template = document.createElement("template");
  for (const [id, html] of Object.entries(panels)) {
    if (shown.get(id) === html) continue;
    shown.set(id, html);
    template.innerHTML = html;
    morph(byId(id), template.content);
  }
  byId("live").hidden = false;
  markTarget();
}

function showState(problem) {
  const canAct = sessionStorage.getItem("token");
  const state = problem ? "offline" : canAct ? "live" : "live, view only";
  if (byId("state").textContent === state && byId("banner").textContent === problem) return;
  byId("state").textContent = state;
  byId("state").className = `badge ${problem ? "bad" : "good"}`;
  byId("banner").textContent = problem;
  byId("banner").hidden = !problem;
  byId("live").classList.toggle("stale", Boolean(problem));
  byId("side").disabled = Boolean(problem);
}

function showOutcome(text, tone) {
  const outcome = byId("outcome");
  outcome.textContent = text;
  outcome.className = tone;
  outcome.hidden = false;
  clearTimeout(outcomeTimer);
  if (tone === "good") outcomeTimer = setTimeout(() => (outcome.hidden = true), OUTCOME_MS);
}

function markTarget() {
  const target = byId("field-target")?.value;
  for (const part of document.querySelectorAll("[data-target]")) {
    part.toggleAttribute("data-aimed", part.dataset.target === target);
  }
}

async function act(button) {
  const values = JSON.parse(button.value);
  for (const name of button.dataset.fields.split(" ").filter(Boolean)) {
    const text = button.form.elements[name].value.trim();
    const [key, value] = name === "target" ? text.split(" ") : [name, text];
    if (value) values[key] = value;
  }
  showOutcome("working…", "muted");
  try {
    const reply = await fetch(`actions/${button.dataset.action}`, {
      method: "POST",
      headers: { Authorization: `Bearer ${sessionStorage.getItem("token") ?? ""}` },
      body: JSON.stringify(values),
    });
    showOutcome(await reply.text(), reply.ok ? "good" : "bad");
  } catch {
    showOutcome("the console is not answering", "bad");
  }
}

async function follow() {
  let edition = "";
  for (;;) {
    while (document.hidden) {
      await new Promise((go) => document.addEventListener("visibilitychange", go, { once: true }));
    }
    let news;
    try {
      const reply = await fetch(`news?after=${edition}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
      news = await reply.json();
    } catch {
      news = { problem: "The console is not answering. This page will carry on when it is back." };
      await new Promise((go) => setTimeout(go, RETRY_MS));
    }
    edition = news.edition ?? "";
    if (news.panels) showPanels(news.panels);
    showState(news.problem ?? "");
  }
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-action]");
  const part = event.target.closest("[data-target]");
  if (button) {
    event.preventDefault();
    act(button);
  } else if (part) {
    byId("field-target").value = part.dataset.target;
    markTarget();
  } else if (event.target === byId("outcome")) {
    event.target.hidden = true;
  }
});
document.addEventListener("change", markTarget);
window.addEventListener("hashchange", takeToken);
takeToken();
follow();

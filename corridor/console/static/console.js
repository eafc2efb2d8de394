// Every page works without this. It adds keys, the theme's switch, and pages that keep themselves fresh.
"use strict";

const root = document.documentElement;
const PLACES = { o: "/", p: "/payouts", c: "/customers", r: "/reviews", s: "/stuck", a: "/approvals", b: "/breaks" };
const FIELDS = "input:not([type=checkbox]), textarea, select";
// Not for longer, or a page that was left open would keep its session from going idle.
const FRESH_UNTIL = Date.now() + 10 * 60 * 1000;
let lastKey = "";

if (localStorage.theme) root.dataset.theme = localStorage.theme;

addEventListener("click", ({ target }) => {
  if (target.closest("#theme")) {
    const dark = (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
    root.dataset.theme = localStorage.theme = dark ? "light" : "dark";
  } else if (target.matches("[data-choose-all]")) {
    const boxes = [...target.form.querySelectorAll("[type=checkbox]")];
    const checked = !boxes.every((box) => box.checked);
    boxes.forEach((box) => (box.checked = checked));
  }
});

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches(FIELDS)) {
    if (key === "Escape") target.blur();
    return;
  }
  if (lastKey === "g" && key in PLACES) {
    location.assign(PLACES[key]);
  } else if (key === "/") {
    event.preventDefault();
    document.querySelector("[type=search]")?.select();
  } else if (key === "j" || key === "k") {
    const rows = [...document.querySelectorAll("a.row")];
    rows[Math.max(rows.indexOf(target) + (key === "j" ? 1 : -1), 0)]?.focus();
  }
  lastKey = key;
});

async function keepFresh(pause) {
  const main = document.querySelector("main[data-live]");
  if (!main || Date.now() > FRESH_UNTIL) return;
  const isInUse = () =>
    main.contains(document.activeElement) ||
    !getSelection().isCollapsed ||
    [...main.querySelectorAll("input")].some((field) => field.value !== field.defaultValue);
  await new Promise((resolve) => setTimeout(resolve, pause));
  if (!document.hidden && !isInUse()) {
    const reply = await fetch(location.href, { redirect: "manual" }).catch(() => null);
    const page = reply?.ok && new DOMParser().parseFromString(await reply.text(), "text/html");
    if (page && !isInUse()) {
      main.replaceWith(page.querySelector("main"));
      const [shown, fresh] = [document, page].map((each) => each.querySelector("#menu"));
      if (!shown.contains(document.activeElement)) shown.replaceChildren(...fresh.children);
    }
  }
  keepFresh(Math.min(pause * 1.5, 15000));
}

addEventListener("DOMContentLoaded", () => keepFresh(1000));

// Shows HTML that the server has escaped, and reports clicks and changes on elements with a data-event.
const STEP_MILLISECONDS = 1400;
// Long enough that a held arrow key moves a slider without the panel being redrawn under it.
const SETTLING_MILLISECONDS = 200;
const VALUED = "select, [type=range]";

export default function ({ data, parentElement, setTriggerValue }) {
  const panel = parentElement.querySelector(".wl-panel");
  panel.waiting ??= {};
  const stopWaiting = () => [panel.timer, ...Object.values(panel.waiting)].forEach((timer) => clearTimeout(timer));
  if (panel.drawn?.html !== data.html || panel.drawn?.scope !== data.scope) {
    const isSameScope = panel.drawn?.scope === data.scope;
    if (!isSameScope) stopWaiting();
    redraw(panel, data.html, isSameScope);
    panel.drawn = data;
  }
  panel.onclick = ({ target }) => {
    if (target.closest(VALUED)) return;
    stopWaiting();
    const source = target.closest("[data-event]");
    if (source) setTriggerValue("event", JSON.parse(source.dataset.event));
    if (target.closest("[data-play]")) play(panel, 0);
    const link = target.closest("[data-open]");
    if (link) open(...JSON.parse(link.dataset.open));
  };
  panel.oninput = ({ target }) => {
    if (target.type === "range") target.previousElementSibling.value = target.value;
  };
  panel.onchange = ({ target }) => {
    if (target.dataset.visitsOf) {
      open(target.dataset.visitsOf, target.value);
      // It names the visit on screen until the other has been drawn.
      target.querySelector("[selected]").selected = true;
    } else if (target.matches(VALUED)) {
      const event = [...JSON.parse(target.dataset.event), target.value];
      // Each control waits on its own, so that moving a second does not cancel the first.
      clearTimeout(panel.waiting[event[0]]);
      panel.waiting[event[0]] = setTimeout(() => setTriggerValue("event", event), SETTLING_MILLISECONDS);
    }
  };
  return stopWaiting;
}

// One entry in the browser's history, so that Back undoes the screen and the patient together.
// Streamlit follows the address as it does for Back.
function open(patient, visit, screen) {
  const address = new URL(location);
  if (screen) address.pathname = address.pathname.replace(/[^/]*$/, screen === "patients" ? "" : screen);
  address.searchParams.set("patient", patient);
  address.searchParams.set("visit", visit);
  history.pushState({}, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
  if (screen) document.querySelector("[data-testid=stMain]")?.scrollTo(0, 0);
}

function redraw(panel, html, keepState) {
  const kept = () => [...panel.querySelectorAll("[data-keep]")];
  const state = (element) => (element.tagName === "DETAILS" ? "open" : "checked");
  const before = new Map(kept().map((element) => [element.dataset.keep, element[state(element)]]));
  const hadFocus = panel.contains(document.activeElement);
  const focused = hadFocus && focusName(document.activeElement);
  const held = keepState && hadFocus && document.activeElement.type === "range" && document.activeElement.value;
  panel.innerHTML = html;
  for (const element of keepState ? kept() : []) {
    if (before.has(element.dataset.keep)) element[state(element)] = before.get(element.dataset.keep);
  }
  if (!hadFocus) return;
  const same = focused && [...panel.querySelectorAll("button, input, select")].find((each) => focusName(each) === focused);
  (same && !same.disabled ? same : panel).focus({ preventScroll: true });
  // The slider in hand may have moved on since the value that was drawn.
  if (same && held) same.previousElementSibling.value = same.value = held;
}

// What identifies a control across redraws: a data-focus, where what it does changes with each use.
function focusName({ dataset }) {
  return dataset.focus ?? dataset.event ?? dataset.open ?? dataset.keep;
}

function play(panel, step) {
  const steps = panel.querySelectorAll("[data-step]");
  if (step >= steps.length) return;
  steps[step].checked = true;
  panel.timer = setTimeout(() => play(panel, step + 1), STEP_MILLISECONDS);
}

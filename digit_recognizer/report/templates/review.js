"use strict";
// The blind review. Its state is its pictures and the log of answers, so undo is a pop. The browser
// keeps both under the data's name: another seed doubts other rows, but must not change a sample
// that has begun.
(() => {
  const part = (name) => document.getElementById(`review-${name}`);
  const [report, panel] = ["report", "review"].map((id) => document.getElementById(id));
  const openButton = document.querySelector(".open-review");
  const page = JSON.parse(part("data").textContent);
  const { storageKey, fileName, columns, cannotTell, classes, formulas } = page;
  const NO_CLASS = -1;
  // Some agreements come round too, or coming round would give the label away.
  const AGREEMENTS_PER_DECOY = 15;
  // Nobody has looked at a new picture this soon: the tap or key was meant for the last one.
  const [DOUBLE_TAP_MS, DOUBLE_PRESS_MS] = [350, 150];
  // Longer names wait for Enter: if "c" chose cat, the "a" and "t" would answer the next images.
  const oneKeyEach = classes.every((name) => /^[!-~]$/.test(name));
  const fresh = { stamp: page.stamp, items: page.items, log: [] };

  let state = fresh;
  let shownQuestion = null;
  let isSaved = true;
  let isStored = true;
  let highlighted = 0;
  let lastInput = {};

  function stored(key) {
    try {
      return JSON.parse(localStorage.getItem(key));
    } catch {
      return null; // the review still works, and says that it cannot be kept
    }
  }

  // Before every change, as another tab may have answered since.
  function refresh() {
    const kept = isStored && stored(storageKey);
    if (kept) state = kept.log.length ? kept : { ...kept, ...fresh };
  }

  function change(changed) {
    state = { ...state, ...changed };
    isSaved = false;
    try {
      localStorage.setItem(storageKey, JSON.stringify(state));
      isStored = true;
    } catch {
      isStored = false;
    }
    part("typed").value = "";
    render();
  }

  // Adds, once, the answers that were given to --review. Two samples are never mixed.
  function addJudged() {
    const sample = ({ items }) => String(items.map((item) => item.group + item.row).sort());
    const judged = JSON.stringify(page.judged);
    if (!page.judged.length || state.judged === judged || sample(state) !== sample(page)) return;
    const added = page.judged
      .map(({ row, ...entry }) => ({ ...entry, index: state.items.findIndex((i) => i.row === row) }))
      .filter(({ round, index }) => !answers(round).has(index));
    change({ log: [...state.log, ...added], judged });
    isSaved = true;
  }

  const answers = (round, log = state.log) =>
    new Map(log.filter((entry) => entry.round === round).map((e) => [e.index, e.answer]));
  const isSame = (a, b) => a?.round === b?.round && a?.index === b?.index;

  function question(log = state.log) {
    const { items } = state;
    const [first, second] = [answers(1, log), answers(2, log)];
    const index = items.findIndex((_, i) => !first.has(i));
    if (index >= 0 && !log.findLast((entry) => "stop" in entry)?.stop) {
      return { round: 1, index, done: first.size, total: items.length };
    }
    const told = [...first.keys()].filter((index) => first.get(index) !== NO_CLASS);
    const disagrees = (index) => first.get(index) !== items[index].label;
    const again = told.some(disagrees)
      ? told.filter((index) => disagrees(index) || index % AGREEMENTS_PER_DECOY === 0)
      : [];
    again.sort((a, b) => items[a].row - items[b].row); // another order than the first round's
    const left = again.filter((index) => !second.has(index));
    if (!left.length) return null;
    return { round: 2, index: left[0], done: again.length - left.length, total: again.length };
  }

  // A press means what this tab shows. If another tab has moved on, this one only catches up.
  function act(changedLog) {
    const [length, shown] = [state.log.length, state.items[shownQuestion?.index]?.row];
    refresh();
    const isCurrent = state.log.length === length && state.items[question()?.index]?.row === shown;
    if (isCurrent) change({ log: changedLog(state.log) });
    else render();
  }

  function give(answer) {
    const { round, index } = shownQuestion ?? {};
    if (round) act((log) => [...log, { round, index, answer }]);
  }

  // Only if the picture whose answer is taken back is the one that then shows.
  function canUndo() {
    const last = state.log.at(-1);
    return last && ("stop" in last || isSame(last, question(state.log.slice(0, -1))));
  }

  const undo = () => canUndo() && act((log) => log.slice(0, -1));

  function isRepeat(input, within) {
    const repeats = input === lastInput.input && Date.now() - lastInput.time < within;
    if (!repeats) lastInput = { input, time: Date.now() };
    return repeats;
  }

  // The classes that start with the text: an exact name first, then one in another case.
  function matching(text) {
    const lower = text.toLowerCase();
    const rank = (i) => (classes[i] === text ? 0 : classes[i].toLowerCase() === lower ? 1 : 2);
    return [...classes.keys()]
      .filter((i) => classes[i].toLowerCase().startsWith(lower))
      .sort((a, b) => rank(a) - rank(b));
  }

  const typed = () => part("typed").value.trim();

  function renderClasses(position = 0) {
    const shown = matching(typed());
    // Nothing is highlighted until a key is pressed, so that no class is ever suggested.
    highlighted = position < 0 ? -1 : Math.min(position, shown.length - 1);
    const buttons = shown.map((answer, i) => {
      const button = document.createElement("button");
      button.textContent = classes[answer];
      button.className = i === highlighted ? "" : "quiet";
      button.onclick = () => give(answer);
      return button;
    });
    part("classes").replaceChildren(...buttons);
    buttons[highlighted]?.scrollIntoView({ block: "nearest" });
  }

  function render() {
    const { items, log } = state;
    const asked = (shownQuestion = question());
    const answered = answers(1).size;
    const visible = {
      unstored: !isStored,
      question: asked,
      unclear: asked,
      typed: !oneKeyEach,
      done: !asked,
      restart: !asked,
      stop: asked?.round === 1,
      resume: !asked && answered < items.length,
    };
    for (const [name, isVisible] of Object.entries(visible)) part(name).hidden = !isVisible;
    for (const name of ["stop", "save"]) part(name).disabled = !log.length;
    part("undo").disabled = !canUndo();
    const progress = asked?.round === 2 ? "second look" : `${answered} of ${items.length} answered`;
    openButton.textContent = log.length
      ? `${asked ? "Continue" : "Open"} your review (${progress})`
      : `Start the blind review (${items.length} images)`;
    part("save").className = asked ? "quiet" : "";
    const { done, total } = asked ?? { done: answered, total: items.length };
    part("round").textContent = ["Finished", "Blind review", "Second look"][asked?.round ?? 0];
    part("count").textContent = `${asked ? done + 1 : done} of ${total}`;
    Object.assign(part("progress"), { max: total, value: done });
    if (!asked) return part("save").focus();
    part("picture").src = items[asked.index].picture;
    part("hint").textContent =
      (asked.round === 1 ? "What is this? " : "Some come round again; judge each afresh. ") +
      (oneKeyEach ? "Choose below, or press its key." : "Type the start of its name, then Enter.");
    renderClasses(-1);
    const hasKeyboard = matchMedia("(hover: hover)").matches || !navigator.maxTouchPoints;
    (!oneKeyEach && hasKeyboard ? part("typed") : panel).focus({ preventScroll: true });
  }

  function save() {
    refresh();
    const { items, stamp } = state;
    const [first, second] = [answers(1), answers(2)];
    const cell = (answer) => {
      if (answer === undefined) return "";
      if (answer === NO_CLASS) return cannotTell;
      const text = (formulas.includes(answer) ? "'" : "") + classes[answer];
      return /[",]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
    };
    const lines = items.map((item, i) => [
      item.row,
      cell(first.get(i)),
      cell(second.get(i)),
      item.group,
      stamp,
    ]);
    // Excel reads a CSV as UTF-8 only after a byte order mark.
    const text = `\ufeff${[columns, ...lines].join("\n")}\n`;
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
    link.download = fileName;
    link.click();
    isSaved = true;
    render();
  }

  // The review has a place in the browser's history, so that Back returns to the report.
  function show(isReviewing) {
    report.hidden = isReviewing;
    panel.hidden = !isReviewing;
    refresh();
    render();
  }

  function open() {
    history.pushState("review", "");
    show(true);
    scrollTo(0, 0);
  }

  function pause() {
    show(false);
    history.back();
  }

  function actionFor({ key, ctrlKey, metaKey, altKey, target }) {
    if (key === "Escape") return pause;
    // AltGr, which some keyboards need for a symbol, arrives as Ctrl and Alt together.
    if (metaKey || ctrlKey !== altKey) return { z: undo, s: save }[altKey ? "" : key];
    if (target.tagName === "BUTTON" && (key === "Enter" || key === " ")) return null;
    if (!part("typed").value && key === "Backspace") return undo;
    if (!part("typed").value && key === " ") return () => give(NO_CLASS);
    if (oneKeyEach) {
      const [answer] = key.length === 1 ? matching(key) : [];
      return answer === undefined ? null : () => give(answer);
    }
    if (key === "ArrowDown") return () => renderClasses(highlighted + 1);
    if (key === "ArrowUp") return () => renderClasses(highlighted - 1);
    if (key === "Enter" && highlighted >= 0) return () => give(matching(typed())[highlighted]);
    if (key.length === 1) part("typed").focus();
    return null;
  }

  addEventListener("keydown", (event) => {
    const action = panel.hidden || event.isComposing ? null : actionFor(event);
    const isDouble = isRepeat(event.key, DOUBLE_PRESS_MS);
    if (!action) return;
    event.preventDefault();
    // A key that is held down must not answer, or undo, a whole row of images.
    if (!(event.repeat || isDouble) || event.key.startsWith("Arrow")) action();
  });
  // `detail` is 0 where a key pressed the button.
  const dropDoubleTap = (event) =>
    event.detail && event.target.closest("button") && isRepeat("tap", DOUBLE_TAP_MS) && event.stopPropagation();
  addEventListener("click", dropDoubleTap, { capture: true });
  addEventListener("popstate", () => show(history.state === "review"));
  addEventListener("storage", (event) => event.key === storageKey && show(!panel.hidden));
  addEventListener("beforeunload", (event) => {
    if (!isSaved && !isStored) event.preventDefault();
  });
  openButton.onclick = open;
  part("typed").oninput = () => renderClasses(typed() ? 0 : -1);
  part("close").onclick = pause;
  part("unclear").onclick = () => give(NO_CLASS);
  part("undo").onclick = undo;
  part("stop").onclick = () => act((log) => [...log, { stop: true }]);
  part("resume").onclick = () => act((log) => [...log, { stop: false }]);
  part("restart").onclick = () => confirm("Discard all answers?") && change(fresh);
  part("save").onclick = save;
  const earlierLog = stored(page.earlierKey); // where earlier versions kept it
  if (earlierLog && !stored(storageKey)) change({ log: earlierLog });
  refresh();
  addJudged();
  show(history.state === "review");
})();

"use strict";
// The blind review. Its whole state is the log of answers, so undo is a pop.
(() => {
  const part = (name) => document.getElementById(`review-${name}`);
  const [report, panel] = ["report", "review"].map((id) => document.getElementById(id));
  const { stamp, fileName, columns, cannotTell, classes, formulas, items } = JSON.parse(
    part("data").textContent,
  );
  const NO_CLASS = -1;
  const STOP = { stop: true };
  // Some agreements come round too, or coming round would give the label away.
  const AGREEMENTS_PER_DECOY = 15;
  // Longer names wait for Enter: if "c" chose cat, the "a" and "t" would answer the next images.
  const oneKeyEach = classes.every((name) => /^[!-~]$/.test(name));
  const storageKey = `${stamp}:${items.map((item) => item.row)}`;

  let log = [];
  let isSaved = true;
  let isStored = true;
  let highlighted = 0;
  let scrolledTo = 0;
  try {
    log = JSON.parse(localStorage.getItem(storageKey)) ?? [];
  } catch {
    // Without storage the review still works, and the page warns before it is closed.
  }

  const answers = (round) =>
    new Map(log.filter((entry) => entry.round === round).map((e) => [e.index, e.answer]));
  const isStopped = () => log.some((entry) => entry.stop);

  function question() {
    const [first, second] = [answers(1), answers(2)];
    if (first.size < items.length && !isStopped()) {
      return { round: 1, index: first.size, done: first.size, total: items.length };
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

  function change(newLog) {
    log = newLog;
    isSaved = false;
    try {
      localStorage.setItem(storageKey, JSON.stringify(log));
    } catch {
      isStored = false;
    }
    part("typed").value = "";
    render();
  }

  function give(answer) {
    const asked = question();
    if (asked) change([...log, { round: asked.round, index: asked.index, answer }]);
  }

  const undo = () => change(log.slice(0, -1));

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
    const asked = question();
    const answered = answers(1).size;
    const visible = {
      question: asked,
      unclear: asked,
      typed: !oneKeyEach,
      done: !asked,
      restart: !asked,
      stop: asked?.round === 1,
      resume: !asked && answered < items.length,
    };
    for (const [name, isVisible] of Object.entries(visible)) part(name).hidden = !isVisible;
    for (const name of ["undo", "stop", "save"]) part(name).disabled = !log.length;
    part("save").className = asked ? "quiet" : "";
    const { done, total } = asked ?? { done: answered, total: items.length };
    part("round").textContent = ["Finished", "Blind review", "Second look"][asked?.round ?? 0];
    part("count").textContent = `${asked ? done + 1 : done} of ${total}`;
    Object.assign(part("progress"), { max: total, value: done });
    if (!asked) return part("save").focus();
    part("picture").src = items[asked.index].picture;
    part("hint").textContent =
      (asked.round === 1 ? "What is this? " : "Some come round again; judge each afresh. ") +
      (oneKeyEach ? "Press its key." : "Type the start of its name, then Enter.");
    renderClasses(-1);
    const hasKeyboard = matchMedia("(hover: hover)").matches || !navigator.maxTouchPoints;
    (!oneKeyEach && hasKeyboard ? part("typed") : panel).focus({ preventScroll: true });
  }

  function save() {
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

  function show(isReviewing) {
    if (isReviewing) scrolledTo = scrollY;
    report.hidden = isReviewing;
    panel.hidden = !isReviewing;
    scrollTo(0, isReviewing ? 0 : scrolledTo);
    if (isReviewing) render();
  }

  function actionFor({ key, ctrlKey, metaKey, altKey, target }) {
    if (key === "Escape") return () => show(false);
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
    if (!action) return;
    event.preventDefault();
    // A key that is held down must not answer, or undo, a whole row of images.
    if (!event.repeat || event.key.startsWith("Arrow")) action();
  });
  addEventListener("beforeunload", (event) => {
    if (!isSaved && !isStored) event.preventDefault();
  });
  for (const button of document.querySelectorAll(".open-review")) button.onclick = () => show(true);
  part("typed").oninput = () => renderClasses(typed() ? 0 : -1);
  part("close").onclick = () => show(false);
  part("unclear").onclick = () => give(NO_CLASS);
  part("undo").onclick = undo;
  part("stop").onclick = () => change([...log, STOP]);
  part("resume").onclick = () => change(log.filter((entry) => !entry.stop));
  part("restart").onclick = () => confirm("Discard all answers?") && change([]);
  part("save").onclick = save;
})();

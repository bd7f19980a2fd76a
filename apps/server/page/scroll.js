// Keeps the end of the conversation in sight, until the reader scrolls away from it.

const NEAR_END_PIXELS = 24;

const scroller = document.getElementById("scroller");
const endButton = document.getElementById("to-end");
let following = true;
let lastTop = 0;

const distanceToEnd = () => scroller.scrollHeight - scroller.clientHeight - scroller.scrollTop;

// Content that shrinks also moves the position up, but leaves it at the very end.
function noteMovement() {
  const top = scroller.scrollTop;
  if (top < lastTop && distanceToEnd() > 2) following = false;
  else if (top > lastTop && distanceToEnd() < NEAR_END_PIXELS) following = true;
  lastTop = top;
}

function showButton() {
  endButton.hidden = distanceToEnd() < NEAR_END_PIXELS;
}

function follow() {
  if (following) scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
  showButton();
}

// The reader's last movement is looked at first, because its event may not have come yet.
export function keepingPlace(change) {
  noteMovement();
  change();
  follow();
}

export function scrollToEnd() {
  following = true;
  follow();
}

scroller.addEventListener("scroll", () => {
  noteMovement();
  showButton();
});
endButton.addEventListener("click", () => {
  scroller.focus();
  scrollToEnd();
});
new ResizeObserver(follow).observe(scroller);

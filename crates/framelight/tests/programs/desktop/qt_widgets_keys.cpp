// Counts keys in a label of Qt Widgets, as keys.h describes.
#include "keys.h"

#include <QApplication>
#include <QLabel>
#include <QTimer>

class KeyCounter : public QLabel {
protected:
    void keyPressEvent(QKeyEvent *) override
    {
        receive_key();
        setNum(keys_received);
    }

    bool event(QEvent *event) override
    {
        bool handled = QLabel::event(event);
        // A top-level widget paints and flushes its backing store while it handles this event.
        if (event->type() == QEvent::UpdateRequest && present_keys(keys_received))
            QTimer::singleShot(LINGER_MS, QApplication::quit);
        if (event->type() == QEvent::Paint)
            is_drawn = true;
        // A paint is flushed only after its event, so the announcement waits for the event loop.
        if (!is_ready && is_drawn && isActiveWindow()) {
            is_ready = true;
            QTimer::singleShot(0, announce_ready);
        }
        return handled;
    }

private:
    bool is_drawn = false;
    bool is_ready = false;
};

int main(int argc, char **argv)
{
    QApplication application(argc, argv);
    read_arguments(argc, argv);
    KeyCounter counter;
    counter.setWindowTitle(TITLE);
    counter.setAlignment(Qt::AlignCenter);
    counter.setNum(0);
    counter.resize(WIDTH, HEIGHT);
    counter.show();
    return application.exec();
}
